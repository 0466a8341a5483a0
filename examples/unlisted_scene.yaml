# A simulated cell that has no list of its objects, as a real one without MoveIt has none. docs/simulator.md has the keys.
version: 1
listed: false

objects:
  - {name: red_cube, position: [0.47, -0.1, 0.025], size: [0.05, 0.05, 0.05], yaw_rad: 0.3, colour: red}
  - {name: green_cube, position: [0.62, -0.02, 0.025], size: [0.05, 0.05, 0.05], colour: green}
  - {name: blue_cube, position: [0.4, -0.28, 0.025], size: [0.05, 0.05, 0.05], colour: blue}
  - {name: tray, position: [0.5, 0.14, 0.005], size: [0.16, 0.16, 0.01], mass_kg: 0.5, colour: gold}
