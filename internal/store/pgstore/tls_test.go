package pgstore

import "testing"

func TestARemoteServerIsVerifiedUnlessTheURLSaysOtherwise(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	for url, want := range map[string]bool{
		"postgres://u@db.example/d": true, "postgres://u@192.0.2.1/d?application_name=a": true, "postgres://u@localhost,db.example/d": true,
		"postgres://u@db.example/d?sslmode=require": false, "postgres://u@localhost/d": false, "postgres://u@[::1]:5432/d": false, "postgres:///d?host=/run/postgresql": false,
	} {
		hardened, _ := harden(url)
		config, err := configure(hardened)
		if err != nil {
			t.Fatal(err)
		}
		if tls := config.ConnConfig.TLSConfig; (tls != nil && !tls.InsecureSkipVerify) != want {
			t.Errorf("%s became %s", url, hardened)
		}
	}
}
