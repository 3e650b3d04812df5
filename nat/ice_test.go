package nat

import "testing"

func TestChecksToASilentAddressAreThinned(t *testing.T) {
	silent := listenUDP(t)
	conn := newCheckConn(t.Context(), listenUDP(t))
	for range maxChecks {
		must(conn.WriteTo([]byte("check"), silent.LocalAddr()))
	}
	must(conn.PacketConn.WriteTo([]byte("end"), silent.LocalAddr()))
	arrived := 0
	for must(silent.Read(make([]byte, maxDatagram))) == len("check") {
		arrived++
	}
	if arrived != 13 {
		t.Errorf("%d checks of %d were sent", arrived, maxChecks)
	}
}
