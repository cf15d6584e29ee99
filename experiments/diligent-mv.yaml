# DiLiGenT-MV on all 20 views, under SuperNormal's protocol. Each object needs its true mesh, and normal and albedo maps.
# SuperNormal's own config holds out five views: add 'data.holdout=[0,4,8,12,16]' if they are numbered from 0.
# For RNb-NeuS's figures, set protocol to rnb-neus and repeat the command: the meshes are only scored again.
#   recon sweep experiments/diligent-mv.yaml --data DILIGENT-MV --out runs/diligent-mv
protocol: supernormal
objects: [bear*, buddha*, cow*, pot2*, reading*]
methods: [supernormal, rnb-neus, nplmv-ps-n, mvps]
