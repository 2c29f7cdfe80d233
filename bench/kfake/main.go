// Runs franz-go's in-memory broker until it is killed, as a peer in the benchmark.
package main

import (
	"crypto/tls"
	"flag"
	"log"
	"net"

	"github.com/twmb/franz-go/pkg/kfake"
)

// A broker of kfake has one listener. This one also hands it the connections that arrive by TLS.
type bothListeners struct {
	net.Listener
	accepted chan net.Conn
}

func (both bothListeners) Accept() (net.Conn, error) {
	return <-both.accepted, nil
}

func (both bothListeners) acceptFrom(listener net.Listener) {
	for {
		both.accepted <- must(listener.Accept())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	address := flag.String("address", "", "where to listen for plain text")
	tlsAddress := flag.String("tls-address", "", "where to listen for TLS, if anywhere")
	keyStore := flag.String("key-store", "", "a PEM file with the key and certificate for TLS")
	flag.Parse()

	both := bothListeners{must(net.Listen("tcp", *address)), make(chan net.Conn)}
	go both.acceptFrom(both.Listener)
	if *tlsAddress != "" {
		identity := must(tls.LoadX509KeyPair(*keyStore, *keyStore))
		go both.acceptFrom(must(tls.Listen("tcp", *tlsAddress, &tls.Config{Certificates: []tls.Certificate{identity}})))
	}
	listen := func(string, string) (net.Listener, error) { return both, nil }
	must(kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(listen)))
	select {}
}
