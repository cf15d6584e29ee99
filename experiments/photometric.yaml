# Every preset for normal maps or LED images. The captures need normals, albedo and LED images.
#   recon sweep experiments/photometric.yaml --data CAPTURES --out runs/photometric
methods: [near-field, mvps, supernormal, supernormal-depth, rnb-neus, nplmv-ps, nplmv-ps-n, nplmv-ps-i]
