//! Forecasts and rollouts.
