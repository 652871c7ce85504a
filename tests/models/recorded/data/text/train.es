El gato lava un zorro negro.
El gato rojo esconde un conejo negro.
El perro blanco busca un gato rojo.
El zorro negro busca un perro rojo.
El conejo rojo busca un zorro.
El perro blanco lava un conejo.
El conejo blanco lava un zorro rojo.
El conejo blanco lava un perro negro.
El conejo negro esconde un zorro blanco.
El gato lava un perro blanco.
El perro lava un zorro.
El gato busca un perro negro.
El perro busca un gato.
El conejo busca un gato.
El zorro blanco esconde un conejo rojo.
El gato blanco lava un conejo.
El gato busca un conejo blanco.
El gato rojo esconde un perro blanco.
El gato negro esconde un perro blanco.
El perro esconde un gato blanco.
El conejo busca un gato rojo.
El zorro lava un conejo blanco.
El conejo esconde un zorro blanco.
El perro rojo esconde un gato negro.
El perro esconde un conejo blanco.
El conejo negro busca un gato rojo.
El gato blanco lava un perro.
El gato rojo esconde un perro.
El perro esconde un zorro negro.
El conejo rojo lava un zorro.
El perro rojo esconde un conejo.
El zorro esconde un gato rojo.
El zorro lava un gato negro.
El gato rojo busca un conejo blanco.
El gato busca un conejo negro.
El conejo rojo esconde un gato.
El gato rojo busca un zorro blanco.
El gato blanco esconde un perro negro.
El perro negro busca un conejo rojo.
El zorro negro esconde un gato rojo.
El conejo rojo busca un gato.
El conejo rojo busca un perro negro.
El gato busca un zorro.
El zorro rojo lava un perro blanco.
El conejo esconde un zorro rojo.
El conejo lava un zorro negro.
El gato blanco lava un conejo rojo.
El perro lava un conejo.
El zorro blanco esconde un perro negro.
El gato esconde un zorro.
El perro busca un conejo.
El conejo negro lava un perro rojo.
El gato rojo lava un conejo blanco.
El perro negro esconde un gato rojo.
El conejo rojo lava un gato blanco.
El zorro blanco lava un perro.
El zorro lava un conejo rojo.
El perro negro lava un zorro blanco.
El perro rojo busca un gato negro.
El zorro negro busca un conejo rojo.
El perro esconde un conejo negro.
El conejo blanco lava un gato rojo.
El perro blanco lava un conejo negro.
El conejo blanco esconde un gato.
El perro negro esconde un gato.
El perro rojo busca un conejo.
El zorro busca un conejo blanco.
El conejo negro esconde un perro.
El gato busca un conejo.
El zorro busca un perro blanco.
El gato blanco esconde un perro.
El perro rojo busca un gato.
El conejo lava un gato blanco.
El gato lava un perro.
El perro rojo esconde un zorro blanco.
El perro rojo esconde un gato blanco.
El conejo rojo esconde un perro negro.
El conejo negro esconde un perro blanco.
El perro negro lava un conejo.
El gato rojo esconde un zorro negro.
El zorro esconde un conejo.
El conejo negro busca un perro blanco.
El zorro blanco busca un perro.
El conejo rojo lava un perro blanco.
El conejo rojo lava un perro negro.
El conejo negro busca un gato blanco.
El perro negro busca un gato rojo.
El zorro busca un conejo rojo.
El gato lava un perro rojo.
El zorro lava un conejo negro.
El conejo esconde un gato negro.
El gato lava un zorro blanco.
El conejo blanco busca un zorro negro.
El gato rojo lava un zorro negro.
El perro negro lava un conejo rojo.
El zorro esconde un conejo rojo.
El perro rojo lava un conejo negro.
El perro blanco busca un gato.
El conejo negro busca un zorro rojo.
El gato blanco busca un perro rojo.
El zorro esconde un gato.
El conejo rojo lava un perro.
El conejo blanco lava un perro rojo.
El zorro rojo esconde un perro blanco.
El perro lava un gato negro.
El conejo negro lava un zorro blanco.
El zorro rojo esconde un gato blanco.
El zorro negro lava un conejo rojo.
El gato rojo lava un zorro blanco.
El perro rojo busca un zorro.
El perro rojo busca un gato blanco.
El conejo rojo lava un gato negro.
El perro blanco busca un zorro negro.
El conejo lava un gato.
El gato rojo busca un zorro negro.
El gato rojo esconde un conejo blanco.
El perro lava un gato blanco.
El gato lava un zorro.
El zorro esconde un perro blanco.
El zorro negro lava un perro blanco.
El gato blanco busca un conejo.
El perro esconde un gato.
El conejo negro lava un gato.
El gato blanco lava un zorro.
El zorro negro lava un gato.
El conejo rojo esconde un zorro.
El conejo blanco esconde un perro rojo.
El conejo lava un perro blanco.
El conejo blanco busca un gato.
El perro esconde un conejo.
El gato negro esconde un perro.
El perro blanco busca un conejo rojo.
El perro negro esconde un gato blanco.
El conejo busca un zorro blanco.
El zorro blanco busca un conejo.
El conejo busca un zorro negro.
El gato busca un perro rojo.
El zorro rojo lava un conejo.
El zorro rojo esconde un conejo blanco.
El conejo negro lava un zorro rojo.
El perro lava un conejo rojo.
El conejo lava un gato rojo.
El zorro blanco lava un conejo rojo.
El perro busca un zorro.
El conejo negro busca un zorro blanco.
El zorro rojo lava un gato negro.
El gato negro busca un perro rojo.
El zorro negro esconde un perro.
El conejo negro esconde un gato rojo.
El gato negro busca un conejo blanco.
El gato negro busca un zorro blanco.
El conejo rojo esconde un zorro blanco.
El zorro blanco esconde un gato rojo.
El zorro blanco lava un gato negro.
El gato rojo lava un perro blanco.
El gato lava un conejo blanco.
El zorro rojo busca un gato.
El zorro rojo busca un conejo blanco.
El gato negro lava un perro.
El perro negro lava un conejo blanco.
El perro blanco esconde un gato.
El gato rojo lava un perro.
El conejo rojo esconde un perro blanco.
El conejo busca un zorro.
El conejo blanco lava un gato negro.
El conejo negro busca un zorro.
El perro negro lava un zorro rojo.
El zorro busca un perro rojo.
El zorro negro busca un gato.
El perro blanco esconde un conejo rojo.
El perro negro busca un conejo.
El conejo esconde un zorro.
El zorro busca un gato negro.
El zorro rojo lava un perro negro.
El gato negro lava un zorro rojo.
El conejo negro esconde un zorro.
El perro rojo busca un zorro negro.
El conejo rojo busca un perro blanco.
El conejo rojo esconde un gato negro.
El conejo lava un perro negro.
El conejo negro lava un perro.
El gato blanco esconde un conejo rojo.
El conejo blanco esconde un zorro rojo.
El gato blanco esconde un conejo negro.
El perro negro busca un gato blanco.
El zorro busca un perro negro.
El conejo negro esconde un gato blanco.
El zorro blanco esconde un perro.
El perro busca un gato rojo.
El gato blanco busca un conejo rojo.
El perro blanco lava un zorro negro.
El gato busca un zorro rojo.
El conejo rojo lava un zorro blanco.
El perro rojo lava un conejo blanco.
El zorro rojo busca un perro blanco.
El perro rojo lava un zorro.
El conejo esconde un zorro negro.
El gato negro esconde un zorro blanco.
El zorro busca un conejo negro.
El gato rojo lava un zorro.
El gato negro esconde un conejo blanco.
El conejo negro esconde un perro rojo.
El zorro rojo esconde un perro.
El zorro negro lava un perro rojo.
El perro negro busca un zorro.
El conejo blanco busca un gato negro.
El perro negro lava un gato.
El conejo esconde un perro blanco.
El perro busca un conejo rojo.
El perro blanco esconde un gato negro.
El conejo busca un gato blanco.
El perro lava un zorro rojo.
El gato negro esconde un zorro.
El zorro rojo esconde un gato negro.
El gato rojo busca un perro negro.
El zorro blanco lava un perro negro.
El zorro blanco busca un perro rojo.
El zorro busca un gato rojo.
El zorro rojo busca un conejo.
El perro rojo lava un gato.
El perro negro esconde un conejo blanco.
El conejo blanco lava un zorro negro.
El perro rojo lava un zorro blanco.
El perro negro lava un gato rojo.
El conejo esconde un gato.
El zorro busca un gato.
El zorro blanco lava un conejo negro.
El zorro blanco busca un conejo rojo.
El perro lava un conejo blanco.
El perro negro esconde un zorro rojo.
El conejo esconde un gato blanco.
El conejo negro busca un perro.
El perro lava un zorro blanco.
El zorro negro busca un gato blanco.
El gato busca un zorro negro.
El perro lava un gato rojo.
El zorro rojo busca un gato negro.
El zorro esconde un gato blanco.
El zorro blanco esconde un gato.
El zorro lava un perro negro.
