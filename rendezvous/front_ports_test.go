package rendezvous

import "testing"

func FuzzPortRange(f *testing.F) {
	for _, text := range []string{"1-65535", "20000", " 5 - 6 ", "0-1", "9-1", "1-70000"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var r, again PortRange
		if r.Set(text) == nil && (again.Set(r.String()) != nil || again != r || !r.Contains(r.First) || r.Contains(0) || r.Contains(1<<16)) {
			t.Errorf("%q gave %v", text, r)
		}
	})
}
