# Photographs against polarization, from all views and from half. The captures need both, in 20 views.
#   recon sweep experiments/room-light.yaml --data CAPTURES --out runs/room-light
methods: [mvs, {method: mvsfp, baseline: mvs}]
views: [20, 10]
