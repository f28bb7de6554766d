"""The state machines of a cluster: its members, keys, barriers and rendezvous."""
