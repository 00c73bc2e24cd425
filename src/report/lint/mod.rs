//! Reports of faults in a configuration.
