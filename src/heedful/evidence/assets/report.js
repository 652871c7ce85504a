{% for script in ["dom.js", "export.js", "text.js", "matrix.js", "views.js", "page.js"] %}
{% include script %}

{% endfor %}
