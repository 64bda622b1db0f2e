"""What is learnt: the loss, the label's strata, the decision and the fairness constraints."""
