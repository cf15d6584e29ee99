// A z-buffer on a plain canvas. The meshes are small, and remote desktops often lack WebGL.
function meshViewer(canvas, colours) {
  const side = canvas.width, context = canvas.getContext("2d"), image = context.createImageData(side, side);
  const depths = new Float32Array(side * side), clay = [226, 222, 214];
  let vertices = [], faces = [], normals, levels, painted, turn = new DOMMatrix(), zoom = 1, asked = false;

  function rotated(vectors) {
    const { m11, m12, m13, m21, m22, m23, m31, m32, m33 } = turn, result = new Float32Array(vectors.length);
    for (let i = 0; i < vectors.length; i += 3) {
      const x = vectors[i], y = vectors[i + 1], z = vectors[i + 2];
      result.set([m11 * x + m21 * y + m31 * z, m12 * x + m22 * y + m32 * z, m13 * x + m23 * y + m33 * z], i);
    }
    return result;
  }

  function draw() {
    const at = rotated(vertices).map((value) => side * (0.5 + (zoom * value) / 68000)), facing = rotated(normals);
    const light = new Float32Array(at.length / 3).map((_, i) => {
      const [x, y, z] = facing.subarray(3 * i, 3 * i + 3);
      return 0.3 + (0.7 * Math.abs(0.35 * x + 0.5 * y + 0.79 * z)) / (Math.hypot(x, y, z) || 1);
    });
    const pixels = image.data.fill(0);
    depths.fill(Infinity);
    for (let face = 0; face < faces.length; face += 3) {
      const a = faces[face], b = faces[face + 1], c = faces[face + 2];
      const ax = at[3 * a], ay = at[3 * a + 1], bx = at[3 * b], by = at[3 * b + 1], cx = at[3 * c], cy = at[3 * c + 1];
      const area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay);
      const right = Math.min(Math.max(ax, bx, cx), side - 1), bottom = Math.min(Math.max(ay, by, cy), side - 1);
      for (let y = Math.max(Math.ceil(Math.min(ay, by, cy)), 0); area && y <= bottom; y++) {
        for (let x = Math.max(Math.ceil(Math.min(ax, bx, cx)), 0); x <= right; x++) {
          const v = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area, w = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area;
          const u = 1 - v - w, depth = u * at[3 * a + 2] + v * at[3 * b + 2] + w * at[3 * c + 2], pixel = y * side + x;
          if (Math.min(u, v, w) < -1e-6 || depth >= depths[pixel]) continue;
          const colour = painted && levels ? colours[Math.round(u * levels[a] + v * levels[b] + w * levels[c])] : clay;
          const shade = u * light[a] + v * light[b] + w * light[c];
          for (let channel = 0; channel < 3; channel++) pixels[4 * pixel + channel] = colour[channel] * shade;
          pixels[4 * pixel + 3] = 255;
          depths[pixel] = depth;
        }
      }
    }
    context.putImageData(image, 0, 0);
    asked = false;
  }

  function move(across = 0, down = 0) {
    turn = new DOMMatrix().rotate(down, -across, 0).multiply(turn);
    if (!asked) requestAnimationFrame(draw);
    asked = true;
  }

  // The pose is kept, so that methods can be compared from one side.
  function show(mesh, paint) {
    const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    [vertices, faces] = [new Int16Array(bytes(mesh.vertices).buffer), new Uint16Array(bytes(mesh.faces).buffer)];
    [levels, painted, normals] = [mesh.levels && bytes(mesh.levels), paint, new Float32Array(vertices.length)];
    for (let face = 0; face < faces.length; face += 3) {
      const a = 3 * faces[face], b = 3 * faces[face + 1], c = 3 * faces[face + 2];
      const edge = (to, axis) => vertices[to + (axis % 3)] - vertices[a + (axis % 3)];
      for (let axis = 0; axis < 3; axis++) {
        const cross = edge(b, axis + 1) * edge(c, axis + 2) - edge(b, axis + 2) * edge(c, axis + 1);
        for (const corner of [a, b, c]) normals[corner + axis] += cross;
      }
    }
    move();
  }

  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => event.buttons && move(event.movementX / 2, event.movementY / 2);
  canvas.onwheel = (event) => {
    if (!event.shiftKey && !event.ctrlKey) return;
    event.preventDefault();
    zoom = Math.min(Math.max(zoom * 0.999 ** (event.deltaY || event.deltaX), 0.5), 8);
    move();
  };
  return { show, move };
}
