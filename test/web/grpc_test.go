package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// shout answers each message in capitals, and fails at "fail".
func shout(_ any, stream grpc.ServerStream) error {
	stream.SetTrailer(metadata.Pairs("count", "all", "large-bin", strings.Repeat("\x00\xff", 3000)))
	for first := true; ; first = false {
		var in wrapperspb.StringValue
		if err := stream.RecvMsg(&in); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if in.Value == "fail" {
			detailed, _ := status.New(codes.FailedPrecondition, "müde: 100%").WithDetails(wrapperspb.String("detail"))
			return detailed.Err()
		}
		if first {
			_ = stream.SetHeader(metadata.MD{"tag": metadata.ValueFromIncomingContext(stream.Context(), "tag")})
		}
		if err := stream.SendMsg(wrapperspb.String(strings.ToUpper(in.Value))); err != nil {
			return err
		}
	}
}

// transcript makes unary, streaming and error-only calls, and says all that came of them.
func transcript(t *testing.T, address, prefix string, options ...grpc.DialOption) (lines []string) {
	conn := assert.Must(grpc.NewClient("passthrough:///"+address, options...))(t)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), "tag", "mine"), testbed.Patience)
	defer cancel()
	method := prefix + "/test.Shout/Shout"
	note := func(reply string, header, trailer metadata.MD, err error) {
		lines = append(lines, fmt.Sprint(len(reply), reply[:min(len(reply), 9)], header, trailer, err, status.Convert(err).Details()))
	}
	for _, word := range []string{"hello", "fail", strings.Repeat("large", 200_000)} {
		var reply wrapperspb.StringValue
		var header, trailer metadata.MD
		err := conn.Invoke(ctx, method, wrapperspb.String(word), &reply, grpc.Header(&header), grpc.Trailer(&trailer))
		note(reply.Value, header, trailer, err)
	}
	for _, words := range [][]string{{}, {"a", "b", "c"}, {"a", "fail"}} {
		stream := assert.Must(conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method))(t)
		var replies []string
		var reply wrapperspb.StringValue
		var err error
		for _, word := range words {
			_ = stream.SendMsg(wrapperspb.String(word)) // RecvMsg has the error
			if err = stream.RecvMsg(&reply); err == nil {
				replies = append(replies, reply.Value)
			}
		}
		if err == nil {
			_ = stream.CloseSend()
			err = stream.RecvMsg(&reply)
		}
		header, _ := stream.Header()
		note(strings.Join(replies, ""), header, stream.Trailer(), err)
	}
	return lines
}

func TestGRPCEqualsADirectCall(t *testing.T) {
	t.Parallel()
	l := assert.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	server := grpc.NewServer(grpc.UnknownServiceHandler(shout))
	go func() { _ = server.Serve(l) }()
	defer server.Stop()
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	direct := transcript(t, l.Addr().String(), "", plain)
	assert.Contains(t, direct[0], "HELLO")
	assert.Contains(t, direct[1], "müde")

	node := testbed.StartNode(t)
	secure := func(config *tls.Config) grpc.DialOption {
		return grpc.WithTransportCredentials(credentials.NewTLS(config))
	}
	for _, transport := range []string{"auto", "websocket"} {
		domain := transport + ".example.com"
		node.Operator.Serve("expose", transport, "h2c://"+l.Addr().String(), "--public", "--domain", domain, "--transport", transport)
		for way, got := range map[string][]string{
			"its name":   transcript(t, node.Host, "/"+transport, secure(node.TLS())),
			"its domain": transcript(t, node.Address, "", plain, grpc.WithAuthority(domain)),
			"connect":    transcript(t, node.Operator.Serve("connect", transport, "--transport", transport).Address, "", plain),
		} {
			if diff := cmp.Diff(direct, got); diff != "" {
				t.Errorf("by %s over %s: %.3000s", way, transport, diff)
			}
		}
	}
}
