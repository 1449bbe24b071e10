"""Reading Modbus devices."""
