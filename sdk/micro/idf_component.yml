version: "0.3.0"
description: Write sensor readings to a Saltline gateway without losing them
license: MIT OR Apache-2.0
files:
  exclude: ["tests/**/*"]
