//! Presets, real agents and the examples.
