//! Changing one node, and every way in which that fails.
