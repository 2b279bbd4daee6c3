"""Trials of a real recipe under kills, full disks and damage: see docs/faults.md."""
