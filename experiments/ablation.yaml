# Each term of mvps left out in turn.
#   recon sweep experiments/ablation.yaml --data CAPTURES --out runs/ablation
methods:
  - {method: mvps, leave_out: true}
seeds: [0, 1]
