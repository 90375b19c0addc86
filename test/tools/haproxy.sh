debian haproxy haproxy
