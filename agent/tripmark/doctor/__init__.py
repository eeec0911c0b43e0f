"""Finds what usually goes wrong on a device, and gives the fix. It sends no report and repairs nothing."""
