"""A run from enrolment to its result, the same in a simulation and in a deployment."""
