# Workers through SGE. Copy this file, edit it, and give it to --cluster. See docs/cluster.md.
system: sge
jobs: 32
cores: 1  # For more, ask for your site's parallel environment below, as in `-pe smp 8`.
memory: 2GB  # SGE is not told this. Ask for it below, as in `-l h_vmem=4G`.
walltime: 12:00:00
queue:
account:  # What SGE calls a project.
interface:  # Where this machine and the workers listen, such as ib0. By default, on all networks.
job-extra-directives: []
job-script-prologue: []  # Shell lines, such as `module load python`.
