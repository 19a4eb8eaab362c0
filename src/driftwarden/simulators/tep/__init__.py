"""A process with the tags, control loops and disturbances of the Tennessee Eastman plant."""
