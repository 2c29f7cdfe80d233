"""Who a client is (`gate`, `login`, `passwords`), and what the ACLs let it do (`rules`, `authorizer`)."""
