#!/bin/sh
# Usage: SCENES=/data/scenes OUT=/data/maps bsub < lsf.sh
#BSUB -J "kmr[1-16]"
#BSUB -n 2 -R "span[hosts=1]" -M 2GB
exec kmr batch "$SCENES" --recursive -o "$OUT" --memory 2GB --shard "$LSB_JOBINDEX/16"
