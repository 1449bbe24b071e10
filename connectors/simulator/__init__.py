"""Modbus devices that play a recording or a modelled machine."""
