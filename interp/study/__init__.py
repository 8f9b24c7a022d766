"""Study files and presets, executors, and statistics over seeds."""
