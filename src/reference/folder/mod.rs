//! Finds the references, the class of each node, and `kubeletcfg.yaml`.
