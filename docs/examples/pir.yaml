# The real captures of PIR-VPR: a folder of JPEG files for each polarizer angle.
cameras: cameras_new.npz
mask: masks/{view}_pseudo.png
polar:
  stack: I-{angle}/{view}.jpg
