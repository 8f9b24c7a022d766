"""From wrong answers to a verdict. Every test reads measurements, never a name or a spec."""
