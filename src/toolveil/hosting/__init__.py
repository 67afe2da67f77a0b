"""Running a long-lived HTTP process, whatever its routes: `launch.serve` takes a function that makes the app."""
