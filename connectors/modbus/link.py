"""One bus: one request at a time, and errors in plain words."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import numpy as np
from pymodbus.client import AsyncModbusSerialClient, AsyncModbusTcpClient
from pymodbus.exceptions import ModbusException
from pymodbus.pdu import ModbusPdu, PDUexception

from brinell.connectors.modbus.registers import Read, Registers
from brinell.core.sensors import Bus

_EXCEPTIONS = {
    1: "illegal function",
    2: "illegal address",
    3: "illegal value",
    4: "device failure",
    6: "device busy",
    10: "no path through the gateway",
    11: "no answer behind the gateway",
}
_RECONNECT_SECONDS = 0.2


class DeviceError(Exception):
    pass


class Link:
    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self._turn = asyncio.Lock()
        self._unreachable_until = 0.0
        self._client: AsyncModbusSerialClient | AsyncModbusTcpClient
        if bus.serial:
            self._client = AsyncModbusSerialClient(
                bus.serial,
                baudrate=bus.baud,
                parity=bus.parity,
                stopbits=bus.stop_bits,
                timeout=bus.timeout,
                retries=0,
                reconnect_delay=0,
            )
        else:
            self._client = AsyncModbusTcpClient(
                bus.host or "", port=bus.port, timeout=bus.timeout, retries=0, reconnect_delay=0
            )

    async def read(self, device: int, read: Read) -> Registers:
        client = self._client
        call = (
            client.read_input_registers if read.table == "input" else client.read_holding_registers
        )
        what = f"{read.table} registers {read.address} to {read.address + read.count - 1}"
        reply = await self._ask(
            what, lambda: call(read.address, count=read.count, device_id=device)
        )
        if len(reply.registers) != read.count:
            raise DeviceError(f"{len(reply.registers)} registers came back for {what}")
        return np.array(reply.registers, np.uint16)

    async def write(self, device: int, address: int, value: int) -> None:
        await self._ask(
            f"the write to register {address}",
            lambda: self._client.write_register(address, value, device_id=device),
        )

    async def _ask(self, what: str, request: Callable[[], Awaitable[ModbusPdu]]) -> ModbusPdu:
        async with self._turn:
            await self._connect()
            try:
                reply = await request()
            except (ModbusException, OSError) as error:
                # An RTU reply has no request number, so let a late one pass before asking again.
                if self.bus.serial:
                    await asyncio.sleep(self.bus.timeout)
                self.close()
                raise DeviceError(f"no answer within {self.bus.timeout:g} s") from error
        if isinstance(reply, PDUexception):
            code = reply.exception_code
            raise DeviceError(f"it refused {what}: {_EXCEPTIONS.get(code, f'exception {code}')}")
        return reply

    async def _connect(self) -> None:
        if self._client.connected:
            return
        # Every sensor on a dead bus would otherwise sit out its own timeout in turn.
        if time.monotonic() >= self._unreachable_until:
            if await self._client.connect():
                return
            self._unreachable_until = time.monotonic() + _RECONNECT_SECONDS
        raise DeviceError("cannot open the serial port" if self.bus.serial else "cannot connect")

    def close(self) -> None:
        self._client.close()
