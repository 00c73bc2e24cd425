//! Our model of the kubelet, beside the real one.
