#!/bin/sh
# Usage: qsub sge.sh SCENES OUT
#$ -N kmr -cwd -V
#$ -t 1-16
#$ -pe smp 2
exec kmr batch "$1" --recursive -o "$2" --memory 2GB --shard "$SGE_TASK_ID/16"
