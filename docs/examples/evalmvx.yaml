# Raw colour polarization frames and Metashape's cameras, as on EvalMVX's rig:
#
#   cameras.xml             its cameras are labelled view_00, view_01, ...
#   mask/view_00.png        at half of the frames' size, or at all of it
#   raw/view_00/00.png      in room light
#   raw/view_00/01.png      with LED 1 added, and so on to 16.png
#   led_positions.txt       x y z for each LED
#   led_directions.txt      the axis of each LED
#   mesh.obj                the scan
cameras: {file: cameras.xml, unit: m}
mask: mask/{view}.png
polar:
  mosaic: raw/{view}/00.png
  sensor: IMX250MYR
  white_level: 65520
olat:
  files: raw/{view}/{light}.png
  ambient: raw/{view}/00.png
  sensor: IMX250MYR
  white_level: 65520
lights:
  positions: led_positions.txt
  directions: led_directions.txt
  mu: 1
  frame: opencv
  unit: mm
true_mesh: mesh.obj
