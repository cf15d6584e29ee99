# EvalMVX's table of SuperNormal with and without integrated depth. The data is prepared as for evalmvx.yaml.
#   recon sweep experiments/evalmvx-depth.yaml --data EVALMVX --out runs/evalmvx-depth
protocol: evalmvx
methods:
  - supernormal
  - {method: supernormal-depth, baseline: supernormal}
