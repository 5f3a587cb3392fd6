"""What runs when: cameras, scheduling, goals, gating and hysteresis."""
