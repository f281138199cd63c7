"""The InEKF and what feeds it: the body frame, contact, feet, leg give, rest and start-up."""
