#!/bin/sh
# Usage: qsub -v SCENES=/data/scenes,OUT=/data/maps pbs.sh
# For Torque, replace -J with -t and the select line with: -l nodes=1:ppn=2,mem=2gb
#PBS -N kmr
#PBS -J 1-16
#PBS -l select=1:ncpus=2:mem=2gb
# PBS starts a job in the home folder, with a login shell's PATH: go back to those of qsub.
cd "$PBS_O_WORKDIR" || exit 1
PATH=$PBS_O_PATH
exec kmr batch "$SCENES" --recursive -o "$OUT" --memory 2GB --shard "${PBS_ARRAY_INDEX:-$PBS_ARRAYID}/16"
