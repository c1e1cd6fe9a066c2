"""Our wire formats for other tools: scapy layers, and a Wireshark dissector.

scapy is GPL and optional, so nothing else in p4loom imports these modules.
"""
