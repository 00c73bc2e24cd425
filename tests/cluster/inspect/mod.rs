//! Reading real nodes.
