# Workers through Slurm. Copy this file, edit it, and give it to --cluster. See docs/cluster.md.
system: slurm
jobs: 4
cores: 8  # For each job, with a worker on each core.
memory: 16GB  # For each job.
walltime: 12:00:00
queue:
account:
interface:  # Where this machine and the workers listen, such as ib0. By default, on all networks.
job-extra-directives: []
job-script-prologue: []  # Shell lines, such as `module load python`.
