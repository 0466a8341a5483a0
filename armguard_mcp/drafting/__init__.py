"""`armguard init`: drafts a policy from a robot's description. The draft is checked like any other policy."""
