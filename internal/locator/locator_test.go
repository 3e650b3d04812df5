package locator

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]Locator{
		"5432":                  {TCP, "loop:5432"},
		"db.internal:05432":     {TCP, "db.internal:5432"},
		"UDP://53":              {UDP, "loop:53"},
		"udp://[::1]:53":        {UDP, "[::1]:53"},
		"unix:///run/x.sock":    {Unix, "/run/x.sock"},
		"http://wiki/":          {HTTP, "wiki:80"},
		"https://[::1]":         {HTTPS, "[::1]:443"},
		"h2c://:50051":          {H2C, "loop:50051"},
		"http://3000":           {HTTP, "loop:3000"},
		"":                      {},
		"db":                    {},
		"70000":                 {},
		"http://":               {},
		"unix://":               {},
		"ftp://host:21":         {},
		"http://host:80/base":   {},
		"http://user:pass@host": {},
	} {
		if got, err := Parse(text, "loop"); got != want || (err == nil) == (want == Locator{}) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("https://[::1]")
	f.Add("udp://53")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := Parse(text, "loop"); err == nil {
			if again, err := Parse(l.Scheme+"://"+l.Address, "loop"); again != l {
				t.Errorf("%q gave %v, and that %v, %v", text, l, again, err)
			}
		}
	})
}
