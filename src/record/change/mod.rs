//! What a change leaves behind: the journal, checks and outcomes.
