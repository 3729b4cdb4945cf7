"""From stored pixels to what an encoder sees: color spaces, flows, augmentation and pairs of views."""
