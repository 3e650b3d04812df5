// This program stands for an application that embeds both agents.
package main

import (
	"context"
	"io"
	"log"
	"os"

	client "example.com/halfway/client-agent"
	"example.com/halfway/credentials"
	listener "example.com/halfway/listener-agent"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, key := context.Background(), must(credentials.Load())
	service := must(listener.Listen(ctx, key, "greeter"))
	go func() {
		conn := must(service.Accept())
		must(io.WriteString(conn, "hello from another module"))
		conn.Close()
	}()
	must(io.Copy(os.Stdout, must(must(client.New(key)).Dial(ctx, "greeter"))))
}
