"""The slow-error filter: the errors that keep their sign, which the InEKF cannot know."""
