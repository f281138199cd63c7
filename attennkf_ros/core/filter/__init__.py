"""The InEKF and what feeds it: the body frame, contact, feet, leg compliance, rest and start-up."""
