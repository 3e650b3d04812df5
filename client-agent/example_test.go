package client_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	client "example.com/halfway/client-agent"
	"example.com/halfway/credentials"
	listener "example.com/halfway/listener-agent"
)

func ExampleClient_Dial() {
	ctx := context.Background()
	c, err := credentials.Load()
	if err != nil {
		log.Fatal(err)
	}

	// On some other machine, an echo service:
	l, err := listener.Listen(ctx, c, "office/echo")
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()

	halfway, err := client.New(c)
	if err != nil {
		panic(err)
	}
	defer halfway.Close()
	conn, err := halfway.Dial(ctx, "office/echo")
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	fmt.Fprintln(conn, "hello")
	line, _ := bufio.NewReader(conn).ReadString('\n')
	fmt.Print(line)

	_, err = halfway.Dial(ctx, "office/nobody")
	fmt.Println(errors.Is(err, client.ErrNoListener))
	// Output:
	// hello
	// true
}
