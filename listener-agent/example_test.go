package listener_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"

	client "example.com/halfway/client-agent"
	"example.com/halfway/credentials"
	listener "example.com/halfway/listener-agent"
)

// Serve HTTP at a name, from a machine that accepts no connections.
func ExampleListen() {
	c, err := credentials.Load()
	if err != nil {
		log.Fatal(err)
	}
	l, err := listener.Listen(context.Background(), c, "office/api")
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello from the office")
	})}
	go func() { _ = server.Serve(l) }()
	defer server.Close()

	// On any other machine:
	halfway, err := client.New(c)
	if err != nil {
		panic(err)
	}
	defer halfway.Close()
	web := http.Client{Transport: &http.Transport{DialContext: halfway.DialContext}}
	response, err := web.Get("http://api.office/")
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	fmt.Print(string(body))
	// Output: hello from the office
}
