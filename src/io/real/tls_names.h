#pragma once

#include <string>

#include <openssl/x509.h>

// The parts of a certificate, as text.
namespace millrace::io::tls {

// RFC 2253's form, with the choices of Java's X500Principal.getName(): ACLs made for Kafka spell users so.
std::string spell(const X509_NAME* name);

// The rest are for messages: printable, and cut short.
std::string subject_of(const X509* certificate);
std::string issuer_of(const X509* certificate);
std::string hosts_of(const X509* certificate);
std::string date_of(const ASN1_TIME* time);

}  // namespace millrace::io::tls
